"""The model and its effort: what there is to choose from, and what choosing does. Every front end uses these."""

from concurrent.futures import Future

from pycoded.agent.session import Session
from pycoded.auth.manager import AuthManager
from pycoded.bridges.factory import BridgeFactory, ModelListing
from pycoded.errors import LoginError, PycodedError
from pycoded.models.model import LOCAL, Model, current_models
from pycoded.models.providers import PROVIDERS

DEFAULT_EFFORT = "default"
MOST_SUGGESTIONS = 5


class Settings:
    def __init__(self, session: Session, auth: AuthManager, factory: BridgeFactory) -> None:
        self._session = session
        self._auth = auth
        self._factory = factory

    @property
    def model(self) -> Model:
        return self._session.agent.connection.model

    @property
    def effort(self) -> str:
        return self._session.agent.connection.effort or DEFAULT_EFFORT

    @property
    def efforts(self) -> tuple[str, ...]:
        """The model's levels, once it has been looked up."""
        info = self._session.agent.connection.infos.get(self.model)
        return info.efforts if info else ()

    @property
    def about_efforts(self) -> str:
        if levels := self.efforts:
            return f"{self.model} takes {', '.join(levels)} or default."
        return f"{self.model} has no known effort levels."

    async def listing(self) -> ModelListing:
        """It uses the network, so await it on the agent's loop."""
        return await self._factory.all_models()

    def models_in(self, listing: ModelListing, *, with_outdated: bool = False) -> list[Model]:
        """With the current one, if it still has a login."""
        shown = {info.model for info in (listing.infos if with_outdated else current_models(listing.infos))}
        if self._auth.has_login(self.model.provider):
            shown.add(self.model)
        places = {provider: place for place, provider in enumerate(self._auth.providers())}
        return sorted(shown, key=lambda each: (places.get(each.provider, 0), each))

    def named_in_full(self, text: str) -> Model | None:
        """One that needs no listing, as its provider is named and has a login."""
        return named if "/" in text and self._auth.has_login((named := Model.parse(text)).provider) else None

    def find(self, listing: ModelListing, text: str) -> Model:
        named, wanted = Model.parse(text), text.lower()
        exact = [info.model for info in listing.infos if info.model.id.lower() == wanted]
        if exact := [each for each in exact if each.provider == named.provider] or exact:
            if len(exact) == 1:
                return exact[0]
            raise PycodedError(f"{text} could be any of: {', '.join(map(str, exact))}.")
        advice = "Write an unlisted one as provider/id."
        if named.provider != LOCAL and named.provider in PROVIDERS:
            try:
                self._auth.login(named.provider)
                advice = f"To use it though it is not listed: /model {named.provider}/{named.id}"
            except LoginError as error:
                advice = error.advising(self._auth.how_to_log_in)
        ranked = dict.fromkeys(info.model for info in (*current_models(listing.infos), *listing.infos))
        similar = [str(each) for each in ranked if wanted in str(each).lower()][:MOST_SUGGESTIONS]
        suggestions = f" Did you mean: {', '.join(similar)}?" if similar else ""
        raise PycodedError(f"Model {text} was not found.{suggestions}\n{advice}")

    def keep_model(self, model: Model) -> None:
        """Check the login and store the choice. Call it before the switch, so that a failure changes nothing."""
        self._auth.login(model.provider)
        self._auth.config.set_model(str(model))

    def set_effort(self, level: str) -> Future[None]:
        if level != DEFAULT_EFFORT and level not in self.efforts:
            raise PycodedError(self.about_efforts)
        return self._session.set_effort(None if level == DEFAULT_EFFORT else level)
