-- A price store of format 1, with made-up prices. Every later version must still open it.
PRAGMA user_version = 1;
CREATE TABLE series (address TEXT PRIMARY KEY, asked_from TEXT NOT NULL, used_until TEXT);
CREATE TABLE bars (
    address TEXT NOT NULL, date TEXT NOT NULL,
    open REAL NOT NULL, high REAL NOT NULL, low REAL NOT NULL, close REAL NOT NULL, volume REAL,
    dividend REAL NOT NULL, split REAL NOT NULL,
    PRIMARY KEY (address, date)
) WITHOUT ROWID;
CREATE TABLE notes (address TEXT NOT NULL, date TEXT NOT NULL, note TEXT NOT NULL, PRIMARY KEY (address, date));
INSERT INTO series VALUES ('yahoo:X', '1970-01-02', '2024-03-06');
INSERT INTO bars VALUES ('yahoo:X', '2024-03-04', 100.0, 101.0, 99.0, 100.0, 1000.0, 0.0, 1.0);
INSERT INTO bars VALUES ('yahoo:X', '2024-03-05', 100.0, 101.0, 99.0, 100.0, NULL, 0.5, 1.0);
INSERT INTO bars VALUES ('yahoo:X', '2024-03-06', 50.0, 50.5, 49.5, 50.0, 2000.0, 0.0, 2.0);
INSERT INTO notes VALUES ('yahoo:X', '2024-03-06', 'A made-up note.');
