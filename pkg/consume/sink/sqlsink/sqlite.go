package sqlsink

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	driver "modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"

	"github.com/mqdual/mqdual/pkg/config"
)

// sqlite runs one prepared statement for each row of a transaction.
type sqlite struct{ path, create, statement string }

func openSQLite(path string, settings config.SQLSink) (*sql.DB, dialect, error) {
	options := url.Values{"_txlock": {"immediate"}, "_pragma": {
		fmt.Sprintf("busy_timeout(%d)", settings.Timeout.Milliseconds()), "journal_mode(WAL)", "synchronous(FULL)",
	}}
	address := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: options.Encode()}
	db, err := sql.Open("sqlite", address.String())
	if err != nil {
		return nil, nil, err
	}
	db.SetMaxOpenConns(1) // SQLite has one writer, and a second would poll for its turn.
	types := map[kind]string{key: "TEXT", name: "TEXT", text: "TEXT", number: "INTEGER", instant: "TEXT"}
	return db, sqlite{path, createStatement(quoted(settings.Table, `"`), types), upsert(settings, "VALUES "+placeholders())}, nil
}

func (s sqlite) createTable() string { return s.create }

func (s sqlite) check(context.Context, *sql.DB) error {
	return os.MkdirAll(filepath.Dir(s.path), 0o750)
}

func (s sqlite) insert(ctx context.Context, db *sql.DB, rows []row) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // After a commit there is nothing to undo.
	statement, err := tx.PrepareContext(ctx, s.statement)
	if err != nil {
		return err
	}
	defer statement.Close()
	// The transaction already ends with ctx, and watching it for each row would double the cost.
	ctx = context.WithoutCancel(ctx)
	var values []any
	for _, r := range rows {
		values = r.appendValues(values[:0])
		for i, value := range values {
			if instant, ok := value.(time.Time); ok {
				values[i] = instant.Format("2006-01-02T15:04:05.000Z")
			}
		}
		if _, err := statement.ExecContext(ctx, values...); err != nil {
			return err
		}
	}
	return tx.Commit()
}

func (sqlite) classify(err error) fault {
	problem, ok := errors.AsType[*driver.Error](err)
	if !ok {
		return outage
	}
	switch code := problem.Code(); {
	case strings.Contains(problem.Error(), "no such table"):
		return noTable
	case code == codes.SQLITE_CONSTRAINT_NOTNULL:
		return unclear
	case code&0xFF == codes.SQLITE_CONSTRAINT, code == codes.SQLITE_TOOBIG:
		return badRow
	}
	return outage
}
