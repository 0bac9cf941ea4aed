# Gives Penstock a GPU. The host needs NVIDIA's driver and Container Toolkit.
#
#   docker compose -f compose.yaml -f compose.gpu.yaml up -d
services:
  penstock:
    image: penstock:cuda
    build:
      args: {VARIANT: cuda}
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: 1, capabilities: [gpu, compute, utility, video]}
