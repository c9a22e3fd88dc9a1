# At run time `brazier.utils` gives `brazier.data` this second name, which an editor cannot see.
from brazier.data import *  # noqa: F403
