"""Forwards a loopback port to another, and holds everything back for some seconds each way."""

import asyncio
import sys

LISTEN, TARGET, SECONDS = int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])


async def forward(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while data := await reader.read(2**20):
            await asyncio.sleep(SECONDS)
            writer.write(data)
    except ConnectionError:
        pass
    writer.close()


async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    answers, questions = await asyncio.open_connection("127.0.0.1", TARGET, limit=2**20)
    await asyncio.gather(forward(reader, questions), forward(answers, writer))


async def main() -> None:
    await (await asyncio.start_server(connect, "127.0.0.1", LISTEN, limit=2**20)).serve_forever()


asyncio.run(main())
