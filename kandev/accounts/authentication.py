from typing import Any

from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request

from kandev.accounts.models import Token, User
from kandev.accounts.scopes import check_request
from kandev.accounts.tokens import record_use, token_of


class BearerAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[User, Token] | None:
        authorization = request.headers.get("Authorization", "")
        # A proxy's Basic credentials may ride along with a cookie.
        if not authorization.lower().startswith("bearer "):
            return None
        if token := token_of(authorization):
            record_use(token)
            # Here, since a view may replace the permission classes.
            check_request(token, request)
            return token.user, token
        raise AuthenticationFailed

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class BearerScheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class = BearerAuthentication
    name = "bearer"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}
