"""Self-contained HTML pages. Every string is escaped unless it was made here."""

import base64
import io
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from PIL.Image import Image

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2430; background: white; max-width: 1000px; margin: 2em auto;
       padding: 0 1em; overflow-wrap: break-word }
h1 { font-size: 1.5em } h2 { font-size: 1.15em; margin: 1.8em 0 .4em; break-after: avoid }
table { border-collapse: collapse } th, td { text-align: left; vertical-align: top; padding: .25em 1.2em .25em 0 }
th { font-weight: 600 } tr { border-bottom: 1px solid #dde2e8 } .scroll { overflow-x: auto }
.verdict { border-left: 6px solid var(--tone); background: #f4f6f8; padding: .7em 1em } .verdict ul { margin: .4em 0 0 }
.badge { background: var(--tone); color: white; border-radius: 4px; padding: .1em .6em; font-weight: 600;
         print-color-adjust: exact }
.good { --tone: #1a7f45 } .check { --tone: #a35f00 } .failed, .error { --tone: #bd2430 }
.gallery { display: grid; grid-template-columns: repeat(3, minmax(0, 1fr)); gap: 4px }
figure { margin: 0 0 .4em; break-inside: avoid } img, svg { width: 100%; height: auto; display: block }
figcaption, .note, footer { color: #566173; font-size: .9em } footer { margin-top: 3em }
summary { cursor: pointer; color: #566173; margin: .4em 0 } mark { background: #ffdf9e } .scroll { margin-bottom: .6em }
.case { display: grid; grid-template-columns: 432px minmax(0, 1fr); gap: 1em; padding: 4px 0 4px 6px; margin: 4px 0;
        border-left: 6px solid var(--tone); break-inside: avoid } .case.plain { display: block; padding-left: 1em }
.case p { margin: .25em 0 } .case b { margin: 0 .5em } nav a { margin-right: 1em }
@media (max-width: 760px) { .case { display: block } }
"""
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


class Html(str):
    """Markup, as opposed to text."""


def tag(name: str, /, *children: object, **attributes: object) -> Html:
    """An element. In attribute names, ``_`` stands for ``-``, and a last one is dropped."""
    opening = name + "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(str(value))}"' for key, value in attributes.items()
    )
    content = "".join(child if isinstance(child, Html) else escape(str(child)) for child in children)
    return Html(f"<{opening}>" if name in ("img", "meta") else f"<{opening}>{content}</{name}>")


def page(title: str, *body: Html) -> str:
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("title", title),
        tag("style", Html(_STYLE)),
    )
    footer = tag("footer", "MultiModalReg is for research use. It is not a medical device.")
    return "<!DOCTYPE html>\n" + tag("html", head, tag("body", tag("h1", title), *body, footer), lang="en") + "\n"


def section(heading: str, *content: Html, note: str = "") -> Html:
    return tag("section", tag("h2", heading), tag("p", note, class_="note") if note else "", *content)


def folded(summary: str, *content: Html, unfold: bool = False) -> Html:
    return tag("details", tag("summary", summary), *content, **({"open": ""} if unfold else {}))


def badge(verdict: str) -> Html:
    return tag("span", verdict, class_=f"badge {verdict}")


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Html:
    head = tag("tr", *(tag("th", name) for name in header)) if header else ""
    body = (tag("tr", *(tag("td", cell) for cell in row)) for row in rows)
    return tag("div", tag("table", head, *body), class_="scroll")


def facts(values: Mapping[str, object]) -> Html:
    return table((), values.items())


def gallery(figures: Iterable[Html]) -> Html:
    return tag("div", *figures, class_="gallery")


def figure(image: "Image", caption: str) -> Html:
    return tag("figure", tag("img", src=data_uri(image), alt=caption), tag("figcaption", caption))


def data_uri(image: "Image", quality: int = 90) -> str:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality, subsampling=0)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()
