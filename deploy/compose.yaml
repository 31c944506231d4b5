# Put cert.pem, key.pem and tokens in deploy/secrets, readable by user 10001. Then:
#   docker compose -f deploy/compose.yaml up --build --detach
services:
  steelyard:
    image: steelyard
    build:
      context: ..
      dockerfile: deploy/Containerfile
    restart: unless-stopped
    ports:
      - "7411:7411"
      - "4242:4242"
    environment:
      STEELYARD_HTTP: 0.0.0.0:4242
      STEELYARD_TLS_CERT: /run/secrets/cert
      STEELYARD_TLS_KEY: /run/secrets/key
      STEELYARD_TOKENS: /run/secrets/tokens
    secrets: [cert, key, tokens]
    volumes:
      - data:/data
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 30s

secrets:
  cert: { file: secrets/cert.pem }
  key: { file: secrets/key.pem }
  tokens: { file: secrets/tokens }

volumes:
  data:
