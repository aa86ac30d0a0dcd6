"""A Pydantic AI agent on `vauq-guard serve`: a picture, a typed output, and a refusal."""

import asyncio
import os
from pathlib import Path
from typing import Any

from _server import pictures_and_url, served
from pydantic import BaseModel, Field
from pydantic_ai import Agent, BinaryContent, ModelMessagesTypeAdapter, NativeOutput
from pydantic_ai.exceptions import ContentFilterError
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIChatModelSettings
from pydantic_ai.providers.openai import OpenAIProvider

from vauq_guard import Result

QUESTION = "What is the total on this receipt?"


class Receipt(BaseModel):
    # A pattern or a length keeps a small model from running on within a string.
    total: str = Field(pattern=r"^[0-9]{1,5}\.[0-9]{2}$")


def verdict_in(response: Any) -> Result:
    return Result.model_validate(response.provider_details["unmapped"]["response"]["vauq"])


async def read(url: str, pictures: list[Path]) -> None:
    provider = OpenAIProvider(base_url=url, api_key=os.environ.get("VAUQ_API_KEY", "none"))
    agent = Agent(
        OpenAIChatModel("vauq-guard", provider=provider),
        output_type=NativeOutput(Receipt),  # by the schema, where the default is a tool call
        model_settings=OpenAIChatModelSettings(openai_include_unmapped_response_data=True),
    )
    async with agent:
        for picture in pictures:
            print(picture.name)
            try:
                run = await agent.run([QUESTION, BinaryContent.from_path(picture)])
                print(f"  answer: {run.output!r}, certified: {verdict_in(run.response).certified}")
            except ContentFilterError as refusal:
                (response,) = ModelMessagesTypeAdapter.validate_json(refusal.body or "")
                print(f"  withheld: {verdict_in(response).withheld_fields}")


if __name__ == "__main__":
    pictures, given_url = pictures_and_url(__doc__)
    with served(given_url) as url:
        asyncio.run(read(url, pictures))
