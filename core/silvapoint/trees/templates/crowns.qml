<!DOCTYPE qgis>
<qgis version="3.22.0" styleCategories="Symbology">
<renderer-v2 type="singleSymbol">
  <symbols>
    <symbol type="fill" name="0" alpha="1">
      <layer class="SimpleFill" enabled="1" pass="0">
        <Option type="Map">
          <Option type="QString" name="color" value="77,175,106,45"/>
          <Option type="QString" name="outline_color" value="40,120,70,200"/>
          <Option type="QString" name="outline_width" value="0.2"/>
        </Option>
      </layer>
    </symbol>
  </symbols>
</renderer-v2>
</qgis>
