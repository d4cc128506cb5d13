<?xml version="1.0" encoding="UTF-8"?>
<CloudCompare>
	<ColorScale version="1">
		<Properties>
			<name>Silvapoint component</name>
			<uuid>{92a2d8f6-0feb-422b-b0ab-ec19f9f3013e}</uuid>
			<absolute>1</absolute>
			<minValue>-1.5</minValue>
			<range>4</range>
		</Properties>
		<Data>
			<step r="176" g="176" b="176" pos="0"/>
			<step r="176" g="176" b="176" pos="0.249"/>
			<step r="77" g="175" b="106" pos="0.251"/>
			<step r="77" g="175" b="106" pos="0.499"/>
			<step r="181" g="84" b="28" pos="0.501"/>
			<step r="181" g="84" b="28" pos="0.749"/>
			<step r="217" g="184" b="106" pos="0.751"/>
			<step r="217" g="184" b="106" pos="1"/>
			<label val="-1" text="unusable"/>
			<label val="0" text="leaf"/>
			<label val="1" text="wood"/>
			<label val="2" text="ground"/>
		</Data>
	</ColorScale>
</CloudCompare>
