# Unless WOODLOT_API_KEY is set, Woodlot makes a key: docker compose exec woodlot cat /data/api-key
services:
  woodlot:
    build: .
    init: true
    restart: unless-stopped
    ports:
      - "127.0.0.1:8000:8000"
    environment:
      WOODLOT_API_KEY: ${WOODLOT_API_KEY:-}
    volumes:
      - data:/data

volumes:
  data:
