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
type postgres struct{ create, statement string }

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
	d := postgres{statement: upsert(settings, "SELECT * FROM unnest("+arrays+")")}
	types[key] = `text COLLATE "C"`
	d.create = createStatement(quoted(settings.Table, `"`), types)
	return stdlib.OpenDB(*connection), d, nil
}

func (p postgres) createTable() string { return p.create }

// ON CONFLICT fails by itself where the unique key is missing.
func (postgres) check(context.Context, *sql.DB) error { return nil }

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
