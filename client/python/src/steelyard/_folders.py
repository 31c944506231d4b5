"""The work that starts from earlier results: comparing, repeating and unblinding them."""

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from google.protobuf import json_format

from steelyard._connection import Connection
from steelyard._files import PathLike, distinct_names, find_files
from steelyard._recipe import Recipe, check_unchanged
from steelyard._record import Origin, read_origins
from steelyard._result import files_among
from steelyard._upload import Upload
from steelyard.errors import BadInput, warn_of
from steelyard.fit import Fit
from steelyard.model import Model
from steelyard.results import Comparison
from steelyard.v1.fit_pb2 import FitSummary
from steelyard.v1.record_pb2 import CompareRecord, PredictRecord, Record
from steelyard.v1.service_pb2 import CompareRequest, CompareResponse

# A fit, or its folder.
Compared = Fit | PathLike


def _read_fit(
    connection: Connection, folder: Path, unblind: bool
) -> tuple[str, FitSummary, list[Upload]]:
    origin = read_origins(folder).get("fit")
    if origin is None:
        raise BadInput(f"{folder} holds no fit")
    recipe = Recipe.recorded(connection, origin.having(unblinded=unblind), {})
    (path,) = find_files(folder, "summary.json")
    summary = json_format.Parse(path.read_bytes(), FitSummary(), ignore_unknown_fields=True)
    chains = [Upload(folder / f"chain_{number + 1}.csv") for number in range(summary.chains)]
    return Model._create(connection, recipe).id, summary, chains


def compare(
    connection: Connection, fits: Mapping[str, Compared] | Sequence[Compared], unblind: bool = False
) -> Comparison:
    if not isinstance(fits, Mapping):
        paths = [
            Path(f"fit {i + 1}" if isinstance(fit, Fit) else fit).resolve()
            for i, fit in enumerate(fits)
        ]
        fits = dict(zip(distinct_names(paths), fits, strict=True))
    request = CompareRequest(files=True)
    for name, fit in fits.items():
        if isinstance(fit, Fit):
            model_id, summary, chains = fit.run.model_id, fit.summary, fit._chain_tables()
        else:
            model_id, summary, chains = _read_fit(connection, Path(fit), unblind)
        ids = [chain.ensure(connection).id for chain in chains]
        entry = request.fits.add(name=name, model_id=model_id, draws_table_ids=ids, summary=summary)
        entry.summary.ClearField("parameters")
    replies = list(connection.stream("Compare", request, CompareResponse))

    folders = [str(Path(fit).resolve()) for fit in fits.values() if not isinstance(fit, Fit)]
    record = Record(
        version=connection.info.version,
        simd=connection.info.simd,
        unblinded=unblind,
        compare=CompareRecord(folders=folders),
    )
    origin = Origin(b"", record) if len(folders) == len(fits) else None
    return Comparison(replies[0].comparison, files_among(replies), origin)


def _tables_of_prediction(
    record: PredictRecord, given: Mapping[str, Any]
) -> tuple[Upload | None, list[Upload]]:
    def source(name: str, paths: Sequence[str]) -> Any:
        if not paths and name not in given:
            raise BadInput(
                f"no file is recorded for the prediction's '{name}': give it in `tables`"
            )
        return list(paths) or given[name]

    inputs = Upload(source("x", record.inputs.paths)) if record.inputs.id else None
    if record.draws and not record.draws[0].paths:
        return inputs, source("fit", [])._chain_tables()
    return inputs, [Upload(list(chain.paths)) for chain in record.draws]


def _model_of(connection: Connection, origin: Origin, tables: Mapping[str, Any]) -> Model | None:
    record = origin.record
    if record.HasField("predict"):
        inputs, chains = _tables_of_prediction(record.predict, tables)
        if inputs:
            check_unchanged(record.predict.inputs, inputs)
        for table, chain in zip(record.predict.draws, chains, strict=False):
            check_unchanged(table, chain)
    if record.HasField("compare"):
        return None
    return Model._create(connection, Recipe.recorded(connection, origin, tables))


def _perform(model: Model, analysis: str, options: Any, tables: Mapping[str, Any]) -> Any:
    if analysis == "fit":
        return model._start_fit(options)._collect_or_cancel(None)
    if analysis == "predict":
        return model._predict(options, *_tables_of_prediction(options, tables))
    return getattr(model, f"_{analysis}")(options)


def repeat(
    connection: Connection, folder: PathLike, tables: Mapping[str, Any], unblind: bool
) -> dict[str, Any]:
    origins = {name: one.having(unblinded=unblind) for name, one in read_origins(folder).items()}
    # Nothing is repeated until every model and table has been found as it was.
    models = {name: _model_of(connection, origin, tables) for name, origin in origins.items()}
    if unblind and not any(
        not model or model._recipe.spec.HasField("blind") for model in models.values()
    ):
        raise BadInput(f"nothing in {folder} is blinded")
    results: dict[str, Any] = {}
    for analysis, model in models.items():
        record = origins[analysis].record
        if model is None:
            result = compare(connection, list(record.compare.folders), record.unblinded)
        else:
            result = _perform(model, analysis, copy.deepcopy(getattr(record, analysis)), tables)
        results[analysis] = result
        if analysis not in ("scan", "predict"):
            warn_of(f"the result of {analysis}", result.summary, depth=2)
        if unblind:
            result.save(folder, **({"getdist": True} if record.getdist else {}))
    return results
