from .resize import preprocess as preprocess
from .spec import InputSpec as InputSpec
