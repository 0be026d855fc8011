import fairloop.learners.cfa.settings  # lazy_loader allows `from` only within the package

from .fitting import train as train
from .fitting import train_table as train_table
from .images import read_images as read_images
from .model import RobustModel as RobustModel

Settings = fairloop.learners.cfa.settings.Settings
