"""The SQL that replaces PostgreSQL's tables, or partitions of them, with fresh copies.

It is made from the catalogue, so an operator's own indexes, grants, options and tablespaces stay.
"""

import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from sqlalchemy import Connection, Table, text

from memsvc.errors import Conflict
from memsvc.store.engines.postgres import COPY_PREFIX
from memsvc.store.partitions import UNPARTITIONED, Partition
from memsvc.store.scope import AnyRow

_LONGEST_NAME = 63

_INDEXES = text("""
    SELECT indexrelid AS oid, relname AS name, indisunique AS is_unique,
           substring(pg_get_indexdef(indexrelid) FROM ' USING .*') AS definition,
           pg_get_constraintdef(pg_constraint.oid) AS as_constraint,
           (SELECT quote_ident(spcname) FROM pg_tablespace WHERE oid = reltablespace) AS tablespace
    FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid
    LEFT JOIN pg_constraint ON conindid = indexrelid AND contype IN ('p', 'u')
    WHERE indrelid = CAST(:table AS regclass) ORDER BY indexrelid
""")
_FOREIGN_KEYS = text("""
    SELECT conrelid::regclass::text AS owner, quote_ident(conname) AS name,
           replace(pg_get_constraintdef(oid), ' NOT VALID', '') AS definition
    FROM pg_constraint WHERE contype = 'f' AND conparentid = 0 AND (
        conrelid = ANY(CAST(:tables AS regclass[]))
        OR confrelid = 'users'::regclass AND confrelid = ANY(CAST(:tables AS regclass[]))
    ) ORDER BY oid
""")
_SETTINGS = text("""
    SELECT 'ALTER TABLE ' || :copy || ' OWNER TO ' || relowner::regrole
        || coalesce(', SET (' || array_to_string(reloptions, ', ') || ')', '')
    FROM pg_class WHERE oid = CAST(:table AS regclass)
    UNION ALL
    SELECT 'ALTER TABLE ' || :copy || ' SET TABLESPACE ' || quote_ident(spcname)
    FROM pg_class JOIN pg_tablespace ON pg_tablespace.oid = reltablespace
    WHERE pg_class.oid = CAST(:table AS regclass)
    UNION ALL
    SELECT 'GRANT ' || privilege_type || on_column || ' ON ' || :copy || ' TO '
        || CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
        || CASE WHEN is_grantable THEN ' WITH GRANT OPTION' ELSE '' END
    FROM (
        SELECT '', relacl FROM pg_class WHERE oid = CAST(:table AS regclass)
        UNION ALL
        SELECT ' (' || quote_ident(attname) || ')', attacl FROM pg_attribute
        WHERE attrelid = CAST(:table AS regclass) AND NOT attisdropped
    ) AS lists (on_column, acl), aclexplode(acl)
""")
# What is attached to a partitioned table, and not to its partition, stays in place.
_WITH_ATTACHMENTS = text("""
    SELECT relname FROM pg_class AS t WHERE oid = ANY(CAST(:tables AS regclass[])) AND (
        relrowsecurity
        OR relname IN (SELECT tablename FROM pg_publication_tables)
        OR EXISTS (SELECT FROM pg_trigger WHERE tgrelid = t.oid AND NOT tgisinternal
                   AND tgparentid = 0 AND NOT starts_with(tgname, :prefix))
        OR EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_class'::regclass
                   AND refobjid = t.oid AND classid = 'pg_rewrite'::regclass)
        OR relispartition AND EXISTS (SELECT FROM pg_constraint WHERE confrelid = t.oid
                                      AND conrelid <> ALL(CAST(:tables AS regclass[])))
    )
""")


@dataclass(frozen=True, slots=True)
class Copy:
    table: Table
    partition: Partition
    # Random, so that no process can swap in a copy that another has not finished.
    name: str = field(default_factory=lambda: COPY_PREFIX + secrets.token_hex(8))

    @property
    def key(self) -> list[str]:
        """The columns of the primary key. The first is the user's id."""
        return [f'"{column.name}"' for column in self.table.primary_key]

    def holds(self, row: str = "") -> str:
        low, high = self.partition.low, self.partition.high
        return f"{row}{self.key[0]} >= {low} AND {row}{self.key[0]} < {high}"


class Replacement:
    """Puts `new` partitions in the place of `old` ones that hold the same users."""

    def __init__(
        self,
        connection: Connection,
        tables: list[Table],
        old: list[Partition],
        new: list[Partition],
    ) -> None:
        self._connection = connection
        self._tables, self._old, self._new = tables, old, new
        self._old_names = [table.name + each.suffix for table in tables for each in old]
        self.copies = [Copy(table, partition) for table in tables for partition in new]

    def sources(self, copy: Copy) -> list[str]:
        return [copy.table.name + each.suffix for each in self._old]

    def locked_tables(self) -> list[str]:
        """In the order in which requests reach them."""
        referring = [key.owner for key in self._foreign_keys()]
        copies = [copy.name for copy in self.copies]
        return [*(table.name for table in self._tables), *self._old_names, *referring, *copies]

    def create(self) -> Iterator[str]:
        """The empty copies, with their indexes."""
        self._refuse_attachments()
        for copy in self.copies:
            source = self.sources(copy)[0]
            # The check spares a scan of the copy when it is attached.
            yield f"""CREATE TABLE {copy.name} (LIKE {source} INCLUDING ALL EXCLUDING INDEXES,
                CONSTRAINT {copy.name} CHECK ({copy.holds()}))"""
            yield from self._connection.scalars(_SETTINGS, {"table": source, "copy": copy.name})
            for index in self._connection.execute(_INDEXES, {"table": source}):
                name, unique = f"{copy.name}_{index.oid}", "UNIQUE" if index.is_unique else ""
                yield (
                    f"ALTER TABLE {copy.name} ADD CONSTRAINT {name} {index.as_constraint}"
                    if index.as_constraint
                    else f"CREATE {unique} INDEX {name} ON {copy.name} {index.definition}"
                )
                if index.tablespace:
                    yield f"ALTER INDEX {name} SET TABLESPACE {index.tablespace}"

    def mirror(self) -> Iterator[str]:
        """Triggers that repeat each later write in the copies."""
        for copy in self.copies:
            same_row = " AND ".join(f"{column} = OLD.{column}" for column in copy.key)
            yield f"""CREATE FUNCTION {copy.name}() RETURNS trigger LANGUAGE plpgsql
                SET enable_seqscan = off AS $$ BEGIN
                    IF TG_OP <> 'INSERT' THEN DELETE FROM {copy.name} WHERE {same_row}; END IF;
                    IF {copy.holds("NEW.")} THEN INSERT INTO {copy.name} SELECT NEW.*; END IF;
                    RETURN NULL;
                END $$"""
            for source in self.sources(copy):
                yield f"""CREATE TRIGGER {copy.name} AFTER INSERT OR UPDATE OR DELETE ON {source}
                    FOR EACH ROW EXECUTE FUNCTION {copy.name}()"""

    def swap(self) -> Iterator[str]:
        """Drops the old tables, and gives the copies their names and foreign keys."""
        self._refuse_attachments()
        keys = self._foreign_keys()
        yield from (f"ALTER TABLE {key.owner} DROP CONSTRAINT {key.name}" for key in keys)
        yield f"DROP TABLE {', '.join(self._old_names)}"
        for copy in self.copies:
            yield from self._install(copy)
        # NOT VALID spares a scan under the lock. The keys are enforced all the same.
        yield from self._in_each_new_partition(
            f"ALTER TABLE {key.owner} ADD CONSTRAINT {key.name} {key.definition} NOT VALID"
            for key in keys
        )

    def validate(self) -> Iterator[str]:
        return self._in_each_new_partition(
            f"ALTER TABLE {key.owner} VALIDATE CONSTRAINT {key.name}"
            for key in self._foreign_keys()
        )

    def _install(self, copy: Copy) -> Iterator[str]:
        table, suffix = copy.table.name, copy.partition.suffix
        quote = self._connection.dialect.identifier_preparer.quote
        if copy.partition is not UNPARTITIONED:
            yield f"ALTER TABLE {table} ATTACH PARTITION {copy.name} {copy.partition.bounds}"
        yield f"ALTER TABLE {copy.name} DROP CONSTRAINT {copy.name}"
        yield f"ALTER TABLE {copy.name} RENAME TO {table}{suffix}"
        yield f"DROP FUNCTION {copy.name}"
        for index in self._connection.execute(_INDEXES, {"table": self.sources(copy)[0]}):
            name = index.name.replace(self._old[0].suffix, suffix)
            if suffix not in name:
                name = name[: _LONGEST_NAME - len(suffix)] + suffix
            yield f"ALTER INDEX {copy.name}_{index.oid} RENAME TO {quote(name)}"

    def _foreign_keys(self) -> Sequence[AnyRow]:
        """The foreign keys of the first old partition, as the pattern for each new one.

        The first new partition has the same name, so this works both before and after the swap.
        When `users` is replaced, these are the keys of other tables that refer to it.
        """
        names = [table.name + self._old[0].suffix for table in self._tables]
        return self._connection.execute(_FOREIGN_KEYS, {"tables": names}).all()

    def _in_each_new_partition(self, statements: Iterator[str]) -> Iterator[str]:
        for statement in statements:
            yield from (statement.replace(self._old[0].suffix, new.suffix) for new in self._new)

    def _refuse_attachments(self) -> None:
        named = {"tables": self._old_names, "prefix": COPY_PREFIX}
        if table := self._connection.scalar(_WITH_ATTACHMENTS, named):
            kinds = "view, trigger, row policy, foreign key or publication"
            raise Conflict(f"A {kinds} depends on {table}, which a scrub must replace.")
