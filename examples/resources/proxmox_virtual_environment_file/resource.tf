# A snippet travels over SSH.
resource "proxmox_virtual_environment_file" "user_data" {
  node_name    = "pve1"
  datastore_id = "local"
  content_type = "snippets"

  source_raw {
    file_name = "user-data.yaml"
    data      = <<-END
      #cloud-config
      timezone: UTC
    END
  }
}

# An image travels through the API.
resource "proxmox_virtual_environment_file" "installer" {
  node_name    = "pve1"
  datastore_id = "local"

  source_file {
    path = "${path.module}/installer.iso"
  }
}
