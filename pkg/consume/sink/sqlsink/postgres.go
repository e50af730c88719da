package sqlsink

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/mqdual/mqdual/pkg/config"
)

// postgres sends one array per column, so one prepared statement serves batches of every size.
type postgres struct {
	create, statement string
	settings          config.SQLSink
}

func openPostgres(database *url.URL, settings config.SQLSink) (*sql.DB, dialect, error) {
	connection, err := pgx.ParseConfig(database.String())
	if err != nil {
		// The driver's own text quotes the URL.
		if cause := errors.Unwrap(err); cause != nil {
			return nil, nil, fmt.Errorf("the options in the url: %w", cause)
		}
		return nil, nil, errors.New("the url has an option that PostgreSQL's driver refuses; check those after the ?")
	}
	if connection.RuntimeParams["application_name"] == "" {
		connection.RuntimeParams["application_name"] = "mqdual"
	}
	connection.RuntimeParams["client_encoding"] = "UTF8"
	types := map[kind]string{key: "text", name: "text", text: "text", number: "bigint", instant: "timestamptz"}
	arrays := list(columns[:], func(i int, c column) string { return fmt.Sprintf("$%d::%s[]", i+1, types[c.kind]) })
	d := postgres{statement: upsert(settings, "SELECT * FROM unnest("+arrays+")"), settings: settings}
	types[key] = `text COLLATE "C"`
	d.create = createStatement(quoted(settings.Table, `"`), types)
	return stdlib.OpenDB(*connection), d, nil
}

func (p postgres) createTable() string { return p.create }

// check looks for a unique_key under which distinct business keys are equal. ON CONFLICT fails by
// itself where the unique key is missing, and where another one is violated.
func (p postgres) check(ctx context.Context, db *sql.DB) error {
	if p.settings.Key == nil {
		return nil
	}
	// to_jsonb, as releases before 12 have no such column.
	const query = `SELECT format_type(COALESCE(NULLIF(t.typbasetype, 0), t.oid), NULL),
		COALESCE((SELECT MIN(c.collname::text) FROM pg_index i JOIN pg_collation c ON c.oid = ANY (i.indcollation)
			WHERE i.indrelid = a.attrelid AND i.indisunique AND i.indkey[0] = a.attnum
			AND to_jsonb(c) ->> 'collisdeterministic' = 'false'), '')
		FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid WHERE a.attrelid = to_regclass($1) AND a.attname = 'unique_key'`
	var keyType, collation string
	err := db.QueryRowContext(ctx, query, quoted(p.settings.Table, `"`)).Scan(&keyType, &collation)
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return nil
	case err != nil:
		return err
	case collation != "":
		return mergesKeys("has the nondeterministic collation "+collation, `text COLLATE "C"`)
	case keyType != "text" && keyType != "character varying":
		return mergesKeys("is of type "+keyType, `text COLLATE "C"`)
	}
	return nil
}

func (p postgres) insert(ctx context.Context, db *sql.DB, rows []row) error {
	var arrays [len(columns)][]any
	for i := range arrays {
		arrays[i] = make([]any, len(rows))
	}
	values := make([]any, 0, len(columns))
	for i, r := range rows {
		for c, value := range r.appendValues(values) {
			arrays[c][i] = value
		}
	}
	for _, array := range arrays {
		values = append(values, array)
	}
	_, err := db.ExecContext(ctx, p.statement, values...)
	return err
}

func (postgres) classify(err error) fault {
	if _, connecting := errors.AsType[*pgconn.ConnectError](err); connecting {
		return outage
	}
	problem, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return unclear
	}
	const undefinedTable, notNull, raisedByTrigger, tooLarge = "42P01", "23502", "P0001", "54000"
	switch code := problem.Code; {
	case code == undefinedTable:
		return noTable
	case code == notNull, code == "23514" && problem.ConstraintName == "":
		return unclear // A column without a default, or a missing partition, fails every row.
	case strings.HasPrefix(code, "22"), strings.HasPrefix(code, "23"), code == raisedByTrigger, code == tooLarge:
		return badRow
	}
	return outage
}
