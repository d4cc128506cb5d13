<!DOCTYPE qgis>
<qgis version="3.22.0" styleCategories="Symbology|Labeling" labelsEnabled="1">
{% macro marker(name, shape, colour) %}
    <symbol type="marker" name="{{ name }}" alpha="1">
      <layer class="SimpleMarker" enabled="1" pass="0">
        <Option type="Map">
          <Option type="QString" name="name" value="{{ shape }}"/>
          <Option type="QString" name="color" value="{{ colour }}"/>
          <Option type="QString" name="outline_color" value="40,40,40,255"/>
          <Option type="QString" name="size" value="2.5"/>
        </Option>
        <data_defined_properties>
          <Option type="Map">
            <Option type="Map" name="properties">
              <Option type="Map" name="size">
                <Option type="bool" name="active" value="true"/>
                <Option type="QString" name="expression" value="coalesce(1 + 10 * &quot;dbh_m&quot;, 2.5)"/>
                <Option type="int" name="type" value="3"/>
              </Option>
            </Option>
            <Option type="QString" name="type" value="collection"/>
          </Option>
        </data_defined_properties>
      </layer>
    </symbol>
{% endmacro %}
<renderer-v2 type="RuleRenderer" symbollevels="0">
  <rules key="all">
    <rule key="whole" symbol="whole" label="Tree, sized by DBH" filter="&quot;status&quot; = 'ok' AND &quot;cut_by_edge&quot; = 0"/>
    <rule key="cut" symbol="cut" label="Cut by the edge" filter="&quot;status&quot; = 'ok' AND &quot;cut_by_edge&quot; = 1"/>
    <rule key="failed" symbol="failed" label="Not modelled" filter="ELSE"/>
  </rules>
  <symbols>
{{ marker("whole", "circle", "181,84,28,255") }}{{ marker("cut", "circle", "240,200,160,255") }}{{ marker("failed", "cross2", "0,0,0,255") }}
  </symbols>
</renderer-v2>
<labeling type="simple">
  <settings>
    <text-style fieldName="tree_id" fontSize="9" textColor="0,0,0,255"><text-buffer bufferDraw="1" bufferSize="0.7" bufferColor="255,255,255,255"/></text-style>
    <placement placement="6" offsetType="1" dist="0.5"/>
    <rendering drawLabels="1"/>
  </settings>
</labeling>
</qgis>
