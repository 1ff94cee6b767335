CREATE TABLE stores (id INTEGER PRIMARY KEY, city TEXT NOT NULL);
CREATE TABLE orders (id INTEGER PRIMARY KEY, store_id INTEGER, status TEXT, total_cents INTEGER);
CREATE TABLE refunds (id INTEGER PRIMARY KEY, order_id INTEGER, amount_cents INTEGER);

INSERT INTO stores VALUES (1, 'Porto'), (2, 'Ghent'), (3, 'Turku'), (4, 'Graz');
INSERT INTO orders VALUES
  (101, 1, 'paid', 12000),
  (102, 1, 'paid', 4500),
  (103, 2, 'paid', 9900),
  (104, 2, 'cancelled', 30000),
  (105, 2, 'paid', 7600),
  (106, 3, 'paid', 5200),
  (107, 4, 'cancelled', 2500);
INSERT INTO refunds VALUES (1, 101, 2000), (2, 101, 1500), (3, 105, 600), (4, 104, 30000);
