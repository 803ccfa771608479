"""What every route that takes images does: choose a model, admit, wait, answer."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import starmap

from pydantic import BaseModel
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from protolens.runtime.images import Source
from protolens.runtime.model import Model
from protolens.schemas.errors import ErrorReply, UserError
from protolens.schemas.reply import Options, Reply
from protolens.service import metrics
from protolens.service.proxies import root_path
from protolens.service.workload import Workload

type Opener = Callable[[], AbstractContextManager[Source]]


def already_open(source: Source) -> Opener:
    return lambda: nullcontext(source)


def to_json(body: BaseModel) -> str:
    text = body.model_dump_json()
    if root := root_path.get():
        # Inside a user's text the quotation marks would be escaped.
        return text.replace('"patch":"/', f'"patch":"{root}/')
    return text


def or_error_replies(results: list[Reply | UserError]) -> list[Reply | ErrorReply]:
    """For a batch in which a bad image fails alone."""
    for each in results:
        if isinstance(each, UserError):
            metrics.REFUSALS.labels(each.code).inc()
    return [each.reply() if isinstance(each, UserError) else each for each in results]


def json_response(body: BaseModel, status: int = 200) -> Response:
    """Serialised once by pydantic, without FastAPI's second validation."""
    return Response(to_json(body), status, media_type="application/json")


def workload_of(request: Request) -> Workload:
    return request.app.state.workload


def model_of(request: Request, name: str | None) -> Model:
    model = workload_of(request).model(name)
    request.scope["model"] = model.info.name
    return model


@dataclass(frozen=True)
class Call:
    request: Request
    workload: Workload
    model: Model
    options: Options
    keep: bool = False  # even a photo that needs no review

    @classmethod
    def admit(
        cls, request: Request, name: str | None, options: Options, keep: bool = False
    ) -> Call:
        """Refuse what can be refused before the body is read."""
        workload, model = workload_of(request), model_of(request, name)
        model.explainer.check(options)
        if keep:
            workload.required_keeper()
        workload.check_room()
        return cls(request, workload, model, options, keep)

    def predict(self, source: Source, index: int | None = None) -> Reply:
        """Blocks, so it belongs in a job. `index` is given if the request has several images."""
        reply = self.workload.predict(self.model, source, self.options)
        if (keeper := self.workload.keeper) and (reply.review or self.keep):
            keeper.keep(source, reply, self.request.scope["request_id"], index)
        return reply

    async def run[Result](self, job: Callable[[], Result]) -> Result:
        # An upload holds no place in the queue, so the room is checked again after it.
        async def admitted() -> Result:
            self.workload.check_room()
            return await self.workload.run(self.model, job)

        return await self._while_connected(admitted())

    async def predict_each(self, images: Sequence[Opener]) -> list[Reply | UserError]:
        """Each image is opened only in its turn."""
        self.workload.check_room()
        # A batch queues only a few images at a time, so that single requests get their turn.
        turns = asyncio.Semaphore(self.workload.threads + 1)

        def job(index: int, opened: Opener) -> Reply | UserError:
            try:
                with opened() as source:
                    return self.predict(source, index if len(images) > 1 else None)
            except UserError as error:
                # Without its traceback, whose frames hold the half-decoded image.
                return type(error)(str(error))

        async def one(index: int, opened: Opener) -> Reply | UserError:
            async with turns:
                return await self.workload.run(self.model, partial(job, index, opened))

        return await self._while_connected(asyncio.gather(*starmap(one, enumerate(images))))

    async def _while_connected[Result](self, work: Awaitable[Result]) -> Result:
        """Once the body has been read, the only message left to receive is a disconnect."""
        answer = asyncio.ensure_future(work)
        left = asyncio.ensure_future(self.request.receive())
        try:
            await asyncio.wait((answer, left), return_when=asyncio.FIRST_COMPLETED)
            if not answer.done():
                raise ClientDisconnect
            return answer.result()
        finally:
            answer.cancel()
            left.cancel()
