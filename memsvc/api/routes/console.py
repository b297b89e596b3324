from memsvc.console.routes import router

__all__ = ["router"]
