<!DOCTYPE qgis>
<qgis version="3.22.0" styleCategories="Symbology">
{% macro fill(colour, pattern, outline) %}
    <layer class="SimpleFill" enabled="1" pass="0">
      <Option type="Map">
        <Option type="QString" name="color" value="{{ colour }}"/>
        <Option type="QString" name="style" value="{{ pattern }}"/>
        <Option type="QString" name="outline_color" value="{{ outline }}"/>
        <Option type="QString" name="outline_width" value="0.1"/>
      </Option>
    </layer>
{% endmacro %}
<renderer-v2 type="RuleRenderer" symbollevels="0">
  <rules key="all">
{% for name in fills %}
    <rule key="species{{ loop.index }}" symbol="{{ loop.index }}" label="{{ name }}" filter="&quot;{{ species }}&quot; = '{{ name.replace('\\', '\\\\').replace("'", "''") }}'"/>
{% endfor %}
{% if confidence %}
    <rule key="uncertain" symbol="uncertain" label="Uncertain (under {{ (100 * limit) | int }}%)" filter="&quot;{{ confidence }}&quot; &lt; {{ limit }}"/>
{% endif %}
    <rule key="none" symbol="none" label="No species" filter="&quot;{{ species }}&quot; IS NULL"/>
  </rules>
  <symbols>
{% for colour in fills.values() %}
    <symbol type="fill" name="{{ loop.index }}" alpha="1">{{ fill(colour ~ ",255", "solid", "40,40,40,70") }}</symbol>
{% endfor %}
    <symbol type="fill" name="uncertain" alpha="1">{{ fill("30,30,30,200", "b_diagonal", "0,0,0,0") }}</symbol>
    <symbol type="fill" name="none" alpha="1">{{ fill("190,190,190,90", "solid", "120,120,120,90") }}</symbol>
  </symbols>
</renderer-v2>
</qgis>
