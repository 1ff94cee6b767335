"""What a provider needs from whoever holds its secret."""

from typing import Protocol

from engine.messages import Frozen


class TokenStatus(Frozen):
    """Times are seconds since the epoch. The counts are this process's."""

    issued_at: float
    expires_at: float
    refreshes: int = 0
    failures: int = 0


class Credentials(Protocol):
    async def secret(self) -> str | None:
        """A secret that is good now, or None if the provider needs none.

        Raises AuthError if only the operator can help, and a transient Fault otherwise.
        """
        ...

    async def renew(self, rejected: str) -> bool:
        """The provider answered 401 to `rejected`. Returns whether there is now another to try."""
        ...

    async def keep_fresh(self) -> None:
        """Refresh ahead of expiry until cancelled. Returns at once if nothing expires."""
        ...

    def headers(self) -> dict[str, str]:
        """What the provider wants on every request, beside the secret."""
        ...

    def status(self) -> TokenStatus | None: ...
