ephemeral "proxmox_user_token" "run" {
  user_id  = "deploy@pve"
  lifetime = "2h"
}

provider "proxmox" {
  alias     = "deploy"
  endpoint  = "https://pve.example.com:8006/"
  api_token = ephemeral.proxmox_user_token.run.value
}
