from tests.support.backends import container_engine, kind, registry, sandbox

__all__ = ["container_engine", "kind", "registry", "sandbox"]
