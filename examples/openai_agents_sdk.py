"""The OpenAI Agents SDK on `vauq-guard serve`: a picture, a typed output, and a refusal."""

import asyncio
import base64
import os
from pathlib import Path
from typing import Any

from _server import pictures_and_url, served
from agents import (
    Agent,
    ModelRefusalError,
    OpenAIChatCompletionsModel,
    Runner,
    set_tracing_disabled,
)
from openai import AsyncOpenAI, DefaultAsyncHttpxClient
from pydantic import BaseModel, Field

from vauq_guard import Result

QUESTION = "What is the total on this receipt?"


class Receipt(BaseModel):
    # A pattern or a length keeps a small model from running on within a string.
    total: str = Field(pattern=r"^[0-9]{1,5}\.[0-9]{2}$")


async def read(url: str, pictures: list[Path]) -> None:
    set_tracing_disabled(True)  # or the SDK sends each run to OpenAI
    verdicts: list[Result] = []

    async def keep_verdict(response: Any) -> None:  # the SDK drops it
        if response.is_success:
            await response.aread()
            verdicts.append(Result.model_validate(response.json()["vauq"]))

    http = DefaultAsyncHttpxClient(event_hooks={"response": [keep_verdict]})
    key = os.environ.get("VAUQ_API_KEY", "none")
    async with AsyncOpenAI(base_url=url, api_key=key, http_client=http) as client:
        model = OpenAIChatCompletionsModel("vauq-guard", client)
        agent = Agent(name="Bookkeeper", model=model, output_type=Receipt)
        for picture in pictures:
            print(picture.name)
            uri = f"data:image/*;base64,{base64.b64encode(picture.read_bytes()).decode()}"
            content: Any = [
                {"type": "input_text", "text": QUESTION},
                {"type": "input_image", "image_url": uri},
            ]
            try:
                run = await Runner.run(agent, [{"role": "user", "content": content}])
                print(f"  answer: {run.final_output!r}, certified: {verdicts[-1].certified}")
            except ModelRefusalError:
                print(f"  withheld: {verdicts[-1].withheld_fields}")


if __name__ == "__main__":
    pictures, given_url = pictures_and_url(__doc__)
    with served(given_url) as url:
        asyncio.run(read(url, pictures))
