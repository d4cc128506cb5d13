<?xml version="1.0" encoding="UTF-8"?>
<CloudCompare>
	<ColorScale version="1">
		<Properties>
			<name>Silvapoint uncertainty</name>
			<uuid>{159a6119-bb09-4260-8588-285a5e508b7b}</uuid>
			<absolute>1</absolute>
			<minValue>0</minValue>
			<range>1</range>
		</Properties>
		<Data>
			<step r="150" g="155" b="165" pos="0"/>
			<step r="255" g="220" b="60" pos="0.5"/>
			<step r="230" g="20" b="120" pos="1"/>
		</Data>
	</ColorScale>
</CloudCompare>
