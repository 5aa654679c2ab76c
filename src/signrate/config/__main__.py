"""Print the workflow's schema."""

from signrate.config.models import schema

if __name__ == "__main__":
    print(schema(), end="")
