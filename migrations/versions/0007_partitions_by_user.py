"""On PostgreSQL, each table of users' data becomes the only partition of a new table

No row is moved. A background job splits the partition later, while the store is in use.
"""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

_SUFFIX = "_p0000000000000000"
# The rows of these leave with a session or a message, so their keys to `users` only slow writes.
_WITHIN_SESSIONS = (
    "messages",
    "inactive_messages",
    "chunks",
    "contexts",
    "shown_snippets",
    "windows",
    "summaries",
    "statements",
    "profile_backlog",
)

# Indexes, grants and tablespaces are read from the catalogue, so that an operator's own are kept.
_INDEXES = sa.text("""
    SELECT quote_ident(relname) AS name, quote_ident(left(relname, 45) || :suffix) AS new_name,
           indisunique AS is_unique, 1 = ANY(indkey) AS has_user,
           substring(pg_get_indexdef(indexrelid) FROM ' USING .*') AS definition,
           pg_get_constraintdef(pg_constraint.oid) AS as_constraint
    FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid
    LEFT JOIN pg_constraint ON conindid = indexrelid AND contype IN ('p', 'u')
    WHERE indrelid = CAST(:table AS regclass) ORDER BY indexrelid
""")
_SETTINGS = sa.text("""
    SELECT 'ALTER TABLE ' || relname || ' OWNER TO ' || relowner::regrole
    FROM pg_class WHERE oid = CAST(:table AS regclass)
    UNION ALL
    SELECT 'ALTER TABLE ' || relname || ' SET TABLESPACE ' || quote_ident(spcname)
    FROM pg_class JOIN pg_tablespace ON pg_tablespace.oid = reltablespace
    WHERE pg_class.oid = CAST(:table AS regclass)
    UNION ALL
    SELECT 'GRANT ' || privilege_type || on_column || ' ON ' || relname || ' TO '
        || CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
        || CASE WHEN is_grantable THEN ' WITH GRANT OPTION' ELSE '' END
    FROM pg_class, LATERAL (
        SELECT '', relacl
        UNION ALL
        SELECT ' (' || quote_ident(attname) || ')', attacl FROM pg_attribute
        WHERE attrelid = pg_class.oid AND NOT attisdropped
    ) AS lists (on_column, acl), aclexplode(acl)
    WHERE pg_class.oid = CAST(:table AS regclass)
""")


def upgrade() -> None:
    connection = op.get_bind()
    if connection.dialect.name != "postgresql":
        return
    for table in _WITHIN_SESSIONS:
        op.drop_constraint(f"fk_{table}_user_id", table)
    for table in ("sessions", "facts", *_WITHIN_SESSIONS):
        script = ";".join(_partitioning(connection, table))
        connection.exec_driver_sql(script, execution_options={"no_parameters": True})


def _partitioning(connection: sa.Connection, table: str) -> list[str]:
    part = table + _SUFFIX
    statements = [
        f"ALTER TABLE {table} RENAME TO {part}",
        f"CREATE TABLE {table} (LIKE {part} INCLUDING ALL EXCLUDING INDEXES) "
        "PARTITION BY RANGE (user_id)",
        *connection.scalars(_SETTINGS, {"table": table}),
    ]
    for index in connection.execute(_INDEXES, {"table": table, "suffix": _SUFFIX}):
        statements.append(f"ALTER INDEX {index.name} RENAME TO {index.new_name}")
        # PostgreSQL cannot keep values unique across partitions.
        if index.is_unique and not index.has_user:
            continue
        unique = "UNIQUE" if index.is_unique else ""
        statements.append(
            f"ALTER TABLE {table} ADD CONSTRAINT {index.name} {index.as_constraint}"
            if index.as_constraint
            else f"CREATE {unique} INDEX {index.name} ON {table} {index.definition}"
        )
    bounds = f"FOR VALUES FROM (0) TO ({2**63 - 1})"
    return [*statements, f"ALTER TABLE {table} ATTACH PARTITION {part} {bounds}"]
