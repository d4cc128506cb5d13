<!DOCTYPE qgis>
<qgis version="3.28.0" styleCategories="Symbology">
  <renderer type="classified" attribute="{{ field }}" pointSize="0.5" pointSizeUnit="MM" maximumScreenError="0.3" maximumScreenErrorUnit="MM" drawOrder2d="1">
    <categories>
{%- for code, colour in colours.items() %}
      <category value="{{ code.value }}" label="{{ code.name | capitalize }}" color="{{ colour }}" render="true"/>
{%- endfor %}
    </categories>
  </renderer>
</qgis>
<!-- {{ seal }} -->
