"""The connectors. Endpoints, commands and dashboard tabs derive from this registry."""

from agreegate.ingest.connectors.argilla.connector import ArgillaConnector
from agreegate.ingest.connectors.label_studio.connector import LabelStudioConnector
from agreegate.ingest.connectors.langfuse.connector import LangfuseConnector
from agreegate.ingest.connectors.mlflow.connector import MlflowConnector

CONNECTORS = {
    connector.tool_name: connector
    for connector in (LabelStudioConnector(), ArgillaConnector(), MlflowConnector(), LangfuseConnector())
}

SYNC_CONNECTORS = [connector for connector in CONNECTORS.values() if connector.client_variables]
TASK_FORMATS = {connector.task_format: connector for connector in CONNECTORS.values() if connector.task_format}
