"""The user's word for an environment in a project folder: their own installer has been seen at work in it."""

from cudacanary.codec import to_json
from cudacanary.inventory.environment import Environment
from cudacanary.inventory.environment.birth import birth_of


def trust_milestone(environment: Environment) -> str:
    """The name under which history remembers that. Another environment in the same place has to earn it anew."""
    return f"installer seen in {to_json([environment.id, birth_of(environment)[:1]])}"
