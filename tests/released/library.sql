-- The database that advice.tar.gz was tuned on.
CREATE TABLE reader (reader_id int PRIMARY KEY, name text NOT NULL, grace interval);
CREATE TABLE loan (id int PRIMARY KEY, reader_id int REFERENCES reader, fee int);
CREATE TABLE hold (hold_id int PRIMARY KEY, reader_id int REFERENCES reader);
INSERT INTO reader SELECT n, 'r' || n, n * interval '1 day' FROM generate_series(1, 40) n;
INSERT INTO loan SELECT n, 1 + n % 40, n % 7 FROM generate_series(1, 3000) n;
INSERT INTO hold SELECT n, 1 + n * 3 % 40 FROM generate_series(1, 3000) n;
ANALYZE;
