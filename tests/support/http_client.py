"""Plain HTTP, and the official OpenAI client."""

import http.client
import json

import openai


def official(url, key="none"):
    return openai.OpenAI(base_url=f"{url}/v1", api_key=key, max_retries=0)


def send(url, path, body=None, **headers):
    connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=60)
    data = body if isinstance(body, bytes | None) else json.dumps(body)
    connection.request("GET" if body is None else "POST", path, data, headers)
    return connection


def fetch(url, path, body=None, **headers):
    response = send(url, path, body, **headers).getresponse()
    return response.status, response.read().decode()


def post(url, path, body):
    status, text = fetch(url, path, body)
    assert status == 200, text
    return json.loads(text)


def events(url, path, body):
    """The objects of a stream, of server-sent events or of lines."""
    status, text = fetch(url, path, body)
    assert status == 200 and text.endswith("\n"), text
    lines = (line.removeprefix("data: ") for line in text.splitlines())
    return [json.loads(line) for line in lines if line not in ("", "[DONE]")]
