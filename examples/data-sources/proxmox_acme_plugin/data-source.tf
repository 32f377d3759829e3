data "proxmox_acme_plugin" "cloudflare" {
  plugin = "cloudflare"
}

output "api" {
  value = data.proxmox_acme_plugin.cloudflare.api
}
