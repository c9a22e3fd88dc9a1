from brazier.data.distributed import *  # noqa: F403
