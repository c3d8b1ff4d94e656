"""How messages name an audit's options."""


def option_name(keyword: str) -> str:
    """The command's option for one of `fairgauge.audit`'s keywords."""
    return f"--{keyword.replace('_', '-')}"
