"""Fill a package's templates. Whatever goes into them stays text."""

import jinja2

from silvapoint.bridge import VERSION


def render_page(package: str, template: str = "report.html", **values: object) -> str:
    """``template`` from the ``templates`` folder of ``package``; it may extend "page.html"."""
    loaders = [jinja2.PackageLoader(name) for name in (package, "silvapoint.evaluation")]
    environment = jinja2.Environment(loader=jinja2.ChoiceLoader(loaders), autoescape=True)
    return environment.get_template(template).render(version=VERSION, **values)
