"""Write openapi.json from the routes. `make openapi` runs this."""

import json
from pathlib import Path

from gpserve.api.app import create_api

if __name__ == "__main__":
    document = json.dumps(create_api().openapi(), indent=1, ensure_ascii=False)
    Path(__file__).with_name("openapi.json").write_text(f"{document}\n", encoding="utf-8")
