from .federation import Federation as Federation
from .report import forgetting_report as forgetting_report
from .settings import Settings as Settings
from .simulation import simulate as simulate
