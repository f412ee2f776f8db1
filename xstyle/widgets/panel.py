"""Controls above a view that follows them."""

from collections.abc import Callable, Mapping
from inspect import signature
from typing import Any

import ipywidgets
import pandas as pd
from IPython.display import clear_output
from IPython.display import display as show_widget

from xstyle import display
from xstyle.errors import InputError
from xstyle.live import is_live

_STILL = "A still picture. Run this cell in JupyterLab to move the controls."


def panel(controls: Mapping[str, ipywidgets.ValueWidget], view: Callable[..., None]) -> None:
    """Call `view` with the controls that it names, now and whenever their values change."""

    def values() -> dict[str, Any]:
        return {name: controls[name].value for name in signature(view).parameters}

    def show() -> None:
        try:
            view(**values())
        except InputError as error:
            display.note(str(error))

    if not is_live():
        display.note(_STILL)
        display.table(pd.Series(dict(map(_setting, controls.values())), name="set to"))
        show()
        return
    output, drawn = ipywidgets.Output(), dict[str, Any]()

    def draw(_: object = None) -> None:
        if values() == drawn:  # one control may set another, and both then report
            return
        drawn.update(values())
        with output:
            clear_output(wait=True)
            show()

    for control in controls.values():
        control.layout.width, control.style.description_width = "min(48em, 95%)", "7em"
        control.observe(draw, "value")
    show_widget(ipywidgets.VBox([*controls.values(), output]))
    draw()


def _setting(control: ipywidgets.ValueWidget) -> tuple[str, str]:
    first, *rest = str(getattr(control, "label", None) or control.value).split("\n")
    return control.description, first + (f" (+{len(rest)})" if rest else "")
