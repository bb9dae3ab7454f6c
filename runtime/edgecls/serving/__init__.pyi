from .server import serve as serve
from .service import Service as Service
