"""Reports that look right in a terminal, a pipe and a notebook."""

import io
from typing import Any

from rich.console import Console


class Printable:
    def __rich__(self) -> object:
        raise NotImplementedError

    def _render(self, **options: Any) -> Console:
        console = Console(file=io.StringIO(), force_jupyter=False, record=True, **options)
        console.print(self)
        return console

    def __str__(self) -> str:
        return "\n".join(line.rstrip() for line in self._render().export_text().splitlines())

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return self._render(width=100).export_html(
            inline_styles=True, code_format='<pre style="line-height:normal">{code}</pre>'
        )
