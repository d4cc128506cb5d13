<?xml version="1.0" encoding="UTF-8"?>
<CloudCompare>
	<ColorScale version="1">
		<Properties>
			<name>Silvapoint fuel class</name>
			<uuid>{5be07c41-0feb-422b-b0ab-ec19f9f3013e}</uuid>
			<absolute>1</absolute>
			<minValue>-1.5</minValue>
			<range>10</range>
		</Properties>
		<Data>
			<step r="176" g="176" b="176" pos="0"/>
			<step r="176" g="176" b="176" pos="0.199"/>
			<step r="217" g="184" b="106" pos="0.201"/>
			<step r="217" g="184" b="106" pos="0.299"/>
			<step r="92" g="51" b="23" pos="0.301"/>
			<step r="92" g="51" b="23" pos="0.399"/>
			<step r="200" g="116" b="44" pos="0.401"/>
			<step r="200" g="116" b="44" pos="0.499"/>
			<step r="46" g="139" b="87" pos="0.501"/>
			<step r="46" g="139" b="87" pos="0.599"/>
			<step r="166" g="216" b="84" pos="0.601"/>
			<step r="166" g="216" b="84" pos="0.699"/>
			<step r="138" g="95" b="191" pos="0.701"/>
			<step r="138" g="95" b="191" pos="0.799"/>
			<step r="214" g="39" b="40" pos="0.801"/>
			<step r="214" g="39" b="40" pos="0.899"/>
			<step r="31" g="155" b="215" pos="0.901"/>
			<step r="31" g="155" b="215" pos="1"/>
			<label val="-1" text="unusable"/>
			<label val="1" text="ground"/>
			<label val="2" text="stem"/>
			<label val="3" text="branch"/>
			<label val="4" text="canopy foliage"/>
			<label val="5" text="surface foliage"/>
			<label val="6" text="shrub wood"/>
			<label val="7" text="coarse debris"/>
			<label val="8" text="fine debris"/>
		</Data>
	</ColorScale>
</CloudCompare>
