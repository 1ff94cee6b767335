#!/bin/bash
set -eu

cat > revenue.sql <<'EOF'
WITH refunded AS (
  SELECT order_id, SUM(amount_cents) AS cents FROM refunds GROUP BY order_id
)
SELECT s.city, COALESCE(SUM(o.total_cents - COALESCE(r.cents, 0)), 0) AS net_cents
FROM stores AS s
LEFT JOIN orders AS o ON o.store_id = s.id AND o.status = 'paid'
LEFT JOIN refunded AS r ON r.order_id = o.id
GROUP BY s.id
ORDER BY net_cents DESC, s.city;
EOF
