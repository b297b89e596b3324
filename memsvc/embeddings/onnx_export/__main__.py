"""python -m memsvc.embeddings.onnx_export KIND MODEL DEVICE FOLDER"""

import logging
import os
import sys
import warnings
from pathlib import Path
from typing import cast

from memsvc.embeddings.model_folder import ModelKind


def main(kind: str, name: str, device: str, folder: str) -> None:
    print(f"Preparing the model {name}. This happens once, and takes about a minute.", flush=True)
    if not sys.stderr.isatty():
        # Only with this does huggingface_hub show a download's progress in a log as well.
        os.environ["TQDM_POSITION"] = "-1"
        os.environ["TQDM_MININTERVAL"] = "2"
    from memsvc.embeddings.onnx_export.exporter import export

    warnings.simplefilter("ignore")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        manifest = export(cast(ModelKind, kind), name, device, Path(folder))
    except (OSError, ValueError) as error:
        sys.exit(f"Could not load {name}: {error}")
    print(f"{name} is ready, and runs as {manifest.runtime}.")


main(*sys.argv[1:])
