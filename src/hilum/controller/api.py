"""The Kubernetes API in one namespace, as plain JSON, with a timeout on every call."""

import json
from collections.abc import Iterator
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any, Self

from kubernetes import client, config
from urllib3 import BaseHTTPResponse
from urllib3.exceptions import HTTPError

from hilum.errors import HilumError, RefusalError

Object = dict[str, Any]

GROUPS = {
    "trainingruns": "apis/hilum.dev/v1alpha1",
    "jobs": "apis/batch/v1",
    "leases": "apis/coordination.k8s.io/v1",
    "pods": "api/v1",
    "services": "api/v1",
    "events": "api/v1",
}
OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
TIMEOUT_S = 10
WATCH_S = 240
PAGE = 200


class ApiError(HilumError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Api:
    def __init__(self, configuration: client.Configuration, namespace: str) -> None:
        configuration.retries = 0  # callers retry; the library's retries would multiply timeouts
        configuration.connection_pool_maxsize = 32
        self._client, self.namespace = client.ApiClient(configuration), namespace
        self._groups = dict(GROUPS)

    @classmethod
    def connect(cls, namespace: str | None = None) -> Self:
        """Connect as the pod's service account, or else as kubectl would."""
        configuration = client.Configuration()
        try:
            if OWN_NAMESPACE.exists():
                config.load_incluster_config(configuration)
                return cls(configuration, namespace or OWN_NAMESPACE.read_text())
            config.load_kube_config(client_configuration=configuration)
            context = config.list_kube_config_contexts()[1]["context"]
        except config.ConfigException as error:
            raise RefusalError(f"No cluster is configured: {error} Set KUBECONFIG.") from None
        return cls(configuration, namespace or context.get("namespace", "default"))

    def get(self, path: str, timeout_s: float = TIMEOUT_S, **query: object) -> Object:
        """Read `path`, which is a resource's plural and then any name and subresource."""
        return self._json("GET", path, None, timeout_s, query)

    def create(self, path: str, body: Object, timeout_s: float = TIMEOUT_S) -> Object:
        return self._json("POST", path, body, timeout_s, {"fieldValidation": "Strict"})

    def replace(self, path: str, body: Object, timeout_s: float = TIMEOUT_S) -> Object:
        return self._json("PUT", path, body, timeout_s, {})

    def patch(self, path: str, operations: list[Object]) -> Object:
        return self._json("PATCH", path, operations, TIMEOUT_S, {})

    def ensure(self, path: str, body: Object) -> None:
        """Create an object, unless it exists."""
        try:
            self.create(path, body)
        except ApiError as error:
            if error.status != HTTPStatus.CONFLICT:
                raise

    def delete(self, path: str) -> None:
        """Delete an object and what it owns. It is no error if it is already gone."""
        try:
            self._json("DELETE", path, None, TIMEOUT_S, {"propagationPolicy": "Background"})
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise

    def discover(self, plural: str, group: str) -> bool:
        """Tell whether the cluster has `group`, and use its preferred version for `plural`."""
        with suppress(ApiError):
            preferred = self.get(f"/apis/{group}")["preferredVersion"]
            self._groups[plural] = f"apis/{preferred['groupVersion']}"
        return plural in self._groups

    def pod_log(self, pod: str, container: str) -> str | None:
        with suppress(ApiError, HTTPError):  # the node or the pod may be gone
            response = self._send(
                "GET", f"pods/{pod}/log", None, TIMEOUT_S, {"container": container}
            )
            return response.data.decode(errors="replace")
        return None

    def pages(self, path: str, **query: object) -> Iterator[Object]:
        page = self.get(path, TIMEOUT_S, **query, limit=PAGE)
        yield page
        while token := page["metadata"].get("continue"):
            page = self.get(path, TIMEOUT_S, **query, limit=PAGE, **{"continue": token})
            yield page

    def watch(self, path: str, version: str, **query: object) -> Iterator[Object]:
        """Yield changes since `version` until the server ends the watch, or the link is dead."""
        query |= {"watch": "1", "resourceVersion": version, "allowWatchBookmarks": "1"}
        response = self._send(
            "GET", path, None, WATCH_S + TIMEOUT_S, query | {"timeoutSeconds": WATCH_S}
        )
        with response:
            yield from map(json.loads, response)

    def _json(
        self, method: str, path: str, body: object, timeout_s: float, query: Object
    ) -> Object:
        parsed: Object = self._send(method, path, body, timeout_s, query).json()
        return parsed

    def _send(
        self, method: str, path: str, body: object, timeout_s: float, query: Object
    ) -> BaseHTTPResponse:
        content = "application/json-patch+json" if method == "PATCH" else "application/json"
        if plural := path.split("/")[0]:
            path = f"/{self._groups[plural]}/namespaces/{self.namespace}/{path}"
        request = self._client.param_serialize(
            method,
            path,
            query_params=list(query.items()),
            header_params={"Content-Type": content},
            body=body,
            auth_settings=["BearerToken"],
        )
        try:
            timeouts = (min(timeout_s, TIMEOUT_S), timeout_s)
            response: BaseHTTPResponse = self._client.call_api(
                *request, _request_timeout=timeouts
            ).response
        except (HTTPError, client.ApiException) as error:
            raise ApiError(0, f"The Kubernetes API does not answer: {error}") from None
        if response.status >= HTTPStatus.BAD_REQUEST:
            is_json = "json" in response.headers.get("Content-Type", "")
            raise ApiError(
                response.status, response.json()["message"] if is_json else str(response.reason)
            )
        return response
