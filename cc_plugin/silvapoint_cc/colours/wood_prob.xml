<?xml version="1.0" encoding="UTF-8"?>
<CloudCompare>
	<ColorScale version="1">
		<Properties>
			<name>Silvapoint wood_prob</name>
			<uuid>{059a6118-bb09-4260-8588-285a5e508b7b}</uuid>
			<absolute>1</absolute>
			<minValue>0</minValue>
			<range>1</range>
		</Properties>
		<Data>
			<step r="77" g="175" b="106" pos="0"/>
			<step r="255" g="255" b="255" pos="0.5"/>
			<step r="181" g="84" b="28" pos="1"/>
		</Data>
	</ColorScale>
</CloudCompare>
