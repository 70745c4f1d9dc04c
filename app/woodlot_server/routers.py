"""Every route of the service. /docs lists them in this order, which is the one that a newcomer needs."""

from woodlot_server.access.routes import router as keys
from woodlot_server.access.sign_in import router as sign_in
from woodlot_server.console.routes import router as console
from woodlot_server.datasets.profile import router as profiles
from woodlot_server.datasets.routes import router as datasets
from woodlot_server.evaluation.routes import router as evaluation
from woodlot_server.jobs.routes import router as jobs
from woodlot_server.models.exchange_routes import router as exchange
from woodlot_server.models.routes import router as models
from woodlot_server.monitoring.routes import router as monitoring
from woodlot_server.serving.batches.routes import router as batches
from woodlot_server.serving.explain.routes import router as explain
from woodlot_server.serving.predict.routes import router as predict
from woodlot_server.serving.protocols.routes import router as protocols
from woodlot_server.training.routes import router as training

ROUTERS = (
    datasets,
    profiles,
    training,
    predict,
    models,
    jobs,
    keys,
    explain,
    evaluation,
    batches,
    console,
    exchange,
    monitoring,
    protocols,
    sign_in,
)
