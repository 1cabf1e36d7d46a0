"""Keep an address's passwords out of a message."""

from urllib.parse import urlsplit


def masked(text: str, url: str) -> str:
    address = urlsplit(url)
    fields = (each.partition("=") for each in address.query.split("&"))
    passwords = [address.password, *(value for name, _, value in fields if name == "password")]
    for password in filter(None, passwords):
        text = text.replace(password, "***")
    return text
