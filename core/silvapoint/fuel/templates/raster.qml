<!DOCTYPE qgis>
<qgis version="3.22.0" styleCategories="Symbology">
  <pipe>
    <rasterrenderer type="singlebandpseudocolor" band="1" opacity="1" classificationMin="{{ stops[0][0] }}" classificationMax="{{ stops[-1][0] }}">
      <rastershader>
        <colorrampshader colorRampType="INTERPOLATED" minimumValue="{{ stops[0][0] }}" maximumValue="{{ stops[-1][0] }}">
{%- for value, colour in stops %}
          <item value="{{ value }}" label="{{ "%.4g" % value }}" color="{{ colour }}" alpha="255"/>
{%- endfor %}
        </colorrampshader>
      </rastershader>
    </rasterrenderer>
  </pipe>
</qgis>
