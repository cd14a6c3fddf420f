# alias: remove
# ruff: noqa
from benchmark.training.user_code import UserFile as MethodFile
from benchmark.training.user_code import Helper as Helper
from benchmark.training.user_code import read_source as read_source

__all__ = ["MethodFile", "Helper", "read_source"]
