"""A progress bar, in a terminal or a notebook."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

Update = Callable[[str, int, int], None]


@contextmanager
def progress_bar(show: bool | None) -> Iterator[Update]:
    """Gives update(stage, done, total). If `show` is None, the bar is shown where someone looks."""
    if show is None:
        show = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not show:
        yield lambda stage, done, total: None
        return
    # Without ipywidgets, tqdm warns and draws its bar in text, which does as well.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from tqdm.auto import tqdm

    bars: list[Any] = []

    def update(stage: str, done: int, total: int) -> None:
        # A notebook's widget is laid out for the total that it is made with.
        if not bars:
            bars.append(tqdm(desc=stage, total=total or None, leave=False))
        bars[0].total = total or None
        bars[0].set_description(stage, refresh=False)
        bars[0].update(done - bars[0].n)

    try:
        yield update
    finally:
        for bar in bars:
            bar.close()
